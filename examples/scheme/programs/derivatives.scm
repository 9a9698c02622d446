;;; Differentiates a formula again and again, and evaluates each result. Input: how often.

(define (sum . terms)
  (let ((terms (filter (lambda (term) (not (eqv? term 0))) terms)))
    (cond ((null? terms) 0) ((null? (cdr terms)) (car terms)) (else `(+ ,@terms)))))

(define (product a b)
  (cond ((memv 0 (list a b)) 0) ((eqv? a 1) b) ((eqv? b 1) a) (else `(* ,a ,b))))

(define (derive formula)
  (if (pair? formula)
      (case (car formula)
        ((+) (apply sum (map derive (cdr formula))))
        ((*) (let ((a (cadr formula)) (b (caddr formula)))
               (sum (product (derive a) b) (product a (derive b)))))
        ((sin) (product (derive (cadr formula)) `(cos . ,(cdr formula))))
        ((cos) (product (product -1 (derive (cadr formula))) `(sin . ,(cdr formula))))
        (else (error "no rule for" (car formula))))
      (if (eq? formula 'x) 1 0)))

(define operators `((+ . ,+) (* . ,*) (sin . ,sin) (cos . ,cos)))

(define (evaluate formula x)
  (cond ((number? formula) formula)
        ((symbol? formula) x)
        (else (apply (cdr (assq (car formula) operators))
                     (map (lambda (operand) (evaluate operand x)) (cdr formula))))))

(define (size tree) (if (pair? tree) (+ (size (car tree)) (size (cdr tree))) 1))

(define start '(+ (* x (sin x)) (* 3 (* x (cos (* 2 x))))))
(write (derive start))
(newline)
(do ((left (read) (- left 1)) (formula start (derive formula)))
    ((zero? left))
  (for-each display (list (size formula) " " (inexact->exact (round (* 100 (evaluate formula 0.5)))) "\n")))
